class Strangers:
    pass
