"""CityHash64, version 1.0, whose low 32 bits are all that a CatBoost model keeps of a category."""

_MASK = 2**64 - 1
_K0, _K1, _K2, _K3 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 0xC949D7C7509E6557


def city_hash(data: bytes) -> int:
    size = len(data)
    method = _short if size <= 16 else _up_to_32 if size <= 32 else _up_to_64 if size <= 64 else _long
    return method(data, size) & _MASK


def _word(data: bytes, start: int, width: int = 8) -> int:
    return int.from_bytes(data[start:][:width], "little")


def _rotate(value: int, bits: int) -> int:
    value &= _MASK
    return (value >> bits | value << 64 - bits) & _MASK


def _fold(value: int) -> int:
    value &= _MASK
    return value ^ value >> 47


def _pair(low: int, high: int) -> int:
    factor = 0x9DDFEA08EB382D69
    return _fold((high ^ _fold((low ^ high) * factor)) * factor) * factor


def _short(data: bytes, size: int) -> int:
    if size > 8:
        return _pair(_word(data, 0), _rotate(_word(data, -8) + size, size)) ^ _word(data, -8)
    if size >= 4:
        return _pair(size + (_word(data, 0, 4) << 3), _word(data, -4))
    if size:
        return _fold((data[0] + (data[size // 2] << 8)) * _K2 ^ (size + (data[-1] << 2)) * _K3) * _K2
    return _K2


def _up_to_32(data: bytes, size: int) -> int:
    a, b, c, d = _word(data, 0) * _K1, _word(data, 8), _word(data, -8) * _K2, _word(data, -16) * _K0
    return _pair(_rotate(a - b, 43) + _rotate(c, 30) + d, a + _rotate(b ^ _K3, 20) - c + size)


def _up_to_64(data: bytes, size: int) -> int:
    def half(seed: int, start: int) -> tuple[int, int]:
        second, third, last = (_word(data, start + offset) for offset in (8, 16, 24))
        total = seed + second + third
        return total + last, _rotate(seed + last, 52) + _rotate(total, 31) + _rotate(seed, 37) + _rotate(
            seed + second, 7
        )

    v = half(_word(data, 0) + (size + _word(data, -16)) * _K0, 0)
    w = half(_word(data, 16) + _word(data, -32), size - 32)
    return _fold(_fold((v[0] + w[1]) * _K2 + (w[0] + v[1]) * _K0) * _K0 + v[1]) * _K2


def _long(data: bytes, size: int) -> int:
    def block(start: int, a: int, b: int) -> tuple[int, int]:
        first, second, third, last = (_word(data, start + offset) for offset in (0, 8, 16, 24))
        total = a + first + second + third
        return (total + last) & _MASK, (
            _rotate(b + a + first + last, 21) + _rotate(total, 44) + a + first
        ) & _MASK

    y = _word(data, -16) ^ _K1
    v, w = block(size - 64, size, y), block(size - 32, size * _K1, _K0)
    z = (_word(data, -56) ^ _K0) + _fold(v[1]) * _K1
    x, y = _rotate(z + _word(data, 0), 39) * _K1, _rotate(y, 33) * _K1
    for start in range(0, (size - 1) // 64 * 64, 64):
        x = _rotate(x + y + v[0] + _word(data, start + 16), 37) * _K1 ^ w[1]
        y = _rotate(y + v[1] + _word(data, start + 48), 42) * _K1 ^ v[0]
        z = _rotate(z ^ w[0], 33)
        v, w = block(start, v[1] * _K1, x + w[0]), block(start + 32, z + w[1], y)
        x, z = z, x
    return _pair(_pair(v[0], w[0]) + _fold(y) * _K1 + z, _pair(v[1], w[1]) + x)
