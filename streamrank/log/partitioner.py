"""Kafka's default partitioner. aiokafka has one too, but the embedded log must not load aiokafka."""

import struct

_SEED, _MIX, _WORD = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


def partition_of(key: bytes, partitions: int) -> int:
    return 0 if partitions == 1 else (_murmur2(key) & 0x7FFFFFFF) % partitions


def _murmur2(data: bytes) -> int:
    words, spare = divmod(len(data), 4)
    state = _SEED ^ len(data)
    for word in struct.unpack_from(f"<{words}I", data):
        word = word * _MIX & _WORD
        state = (state * _MIX ^ (word ^ word >> 24) * _MIX) & _WORD
    if spare:
        state = (state ^ int.from_bytes(data[-spare:], "little")) * _MIX & _WORD
    state = (state ^ state >> 13) * _MIX & _WORD
    return state ^ state >> 15
