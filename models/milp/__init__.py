"""The resource-flow MILP, in Pyomo."""
