"""The learned graph scheduler: network, policy, training and weights."""
