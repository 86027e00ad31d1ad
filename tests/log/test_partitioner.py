import subprocess

from aiokafka.partitioner import DefaultPartitioner
from hypothesis import given
from hypothesis import strategies as st

from streamrank.log.partitioner import partition_of

JAVA = """
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;

public class Homes {
    public static void main(String[] keys) {
        for (String key : keys) {
            byte[] bytes = java.util.HexFormat.of().parseHex(key);
            System.out.println(BuiltInPartitioner.partitionForKey(bytes, 997));
        }
    }
}
"""


def test_keys_land_where_the_java_client_puts_them(tmp_path, kafka_jars):
    keys = [text[:length].encode() for text in ("llms-2026/x", "é漢字😀\0ÿ") for length in range(12)]
    (tmp_path / "Homes.java").write_text(JAVA)
    command = ["java", "-cp", kafka_jars, tmp_path / "Homes.java", *(key.hex() for key in keys)]
    homes = subprocess.run(command, capture_output=True, check=True).stdout.split()
    assert [partition_of(key, 997) for key in keys] == list(map(int, homes))


@given(st.binary(max_size=40), st.integers(1, 1000))
def test_keys_land_where_aiokafka_puts_them(key, count):
    assert partition_of(key, count) == DefaultPartitioner()(key, range(count), None)
