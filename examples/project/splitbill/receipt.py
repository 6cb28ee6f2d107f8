from splitbill.shares import split, with_tip


def money(cents):
    return f"{cents // 100}.{cents % 100:02d}"


def receipt(cents, names, tip=0):
    shares = split(with_tip(cents, tip), len(names))
    return "\n".join(f"{name}: {money(share)}" for name, share in zip(names, shares, strict=True))
