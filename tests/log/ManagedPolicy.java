import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** A stand-in for a managed service, which sets floors under segments and fixes some settings. */
public class ManagedPolicy implements CreateTopicPolicy {
    private static final Map<String, Long> FLOORS = Map.of("segment.bytes", 52_428_800L, "segment.ms", 14_400_000L);

    public void validate(RequestMetadata topic) {
        if (topic.topic().startsWith("__")) return;
        topic.configs().forEach((key, value) -> {
            boolean expires = topic.topic().startsWith("expiring") && key.equals("retention.ms");
            boolean low = FLOORS.containsKey(key) && Long.parseLong(value) < FLOORS.get(key);
            if (expires || low || key.equals("unclean.leader.election.enable"))
                throw new PolicyViolationException(key + " may not be " + value);
        });
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
