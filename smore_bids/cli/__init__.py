"""The two commands. They import the heavy libraries only once the arguments are known to be good."""
