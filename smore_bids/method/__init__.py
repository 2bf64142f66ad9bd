"""The method, on tensors. It knows nothing of BIDS, image files or the command line.

A volume is (z, h, w) with z the thick axis; a batch has one more axis in front.
"""
