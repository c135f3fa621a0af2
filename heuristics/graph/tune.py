import os
def P(name, default):
    return type(default)(os.environ.get("T_" + name, default))
