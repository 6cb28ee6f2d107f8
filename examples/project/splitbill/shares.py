def with_tip(cents, percent):
    return cents + (cents * percent + 50) // 100


def split(cents, people):
    """What each person pays."""
    if people < 1:
        raise ValueError("somebody has to pay")
    return [cents // people] * people
