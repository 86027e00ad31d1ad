"""Reads and does nothing else. Prints records a second. Arguments: broker, count."""

import asyncio
import gc
import sys
import time

from aiokafka import AIOKafkaConsumer, TopicPartition


async def main(broker, count):
    async with AIOKafkaConsumer(bootstrap_servers=broker, max_partition_fetch_bytes=2**21) as consumer:
        consumer.assign([TopicPartition("streamrank.events", 0)])
        await consumer.seek_to_beginning()
        seen, started = 0, time.perf_counter()
        while seen < count:
            seen += sum(map(len, (await consumer.getmany(timeout_ms=1000)).values()))
        print(seen / (time.perf_counter() - started))


# As streamrank's own processes do.
gc.set_threshold(200_000)
asyncio.run(main(sys.argv[1], int(sys.argv[2])))
