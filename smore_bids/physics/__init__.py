"""The forward model of a thick-slice scan, as linear operators on tensors, and its solver.

A volume is (z, h, w) with z the thick axis; a batch has one more axis in front.
"""
