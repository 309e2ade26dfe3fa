package standin;

import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.opensearch.action.get.GetRequest;
import org.opensearch.common.xcontent.XContentHelper;
import org.opensearch.common.xcontent.json.JsonXContent;
import org.opensearch.core.common.bytes.BytesReference;
import org.opensearch.ingest.AbstractProcessor;
import org.opensearch.ingest.ConfigurationUtils;
import org.opensearch.ingest.IngestDocument;
import org.opensearch.transport.client.Client;

/** text_embedding for top-level strings and lists of them. A blank in a list fails the document, as up to 3.3. */
class Embedding extends AbstractProcessor {
    private final String modelId;
    private final Map<String, String> fields;
    private final boolean skipExisting;
    private final Client client;

    Embedding(String tag, Map<String, Object> config, Client client) {
        super(tag, null);
        this.client = client;
        skipExisting = ConfigurationUtils.readBooleanProperty(getType(), tag, config, "skip_existing", false);
        modelId = ConfigurationUtils.readStringProperty(getType(), tag, config, "model_id");
        fields = ConfigurationUtils.readMap(getType(), tag, config, "field_map");
    }

    public String getType() { return "text_embedding"; }

    public IngestDocument execute(IngestDocument document) throws IOException {
        Rebuilding.apply(document.getSourceAndMetadata());
        for (Map.Entry<String, String> field : fields.entrySet()) {
            if (document.getSourceAndMetadata().get(field.getKey()) instanceof String text) {
                Map<String, Object> stored = skipExisting ? stored(document.getSourceAndMetadata()) : Map.of();
                Object kept = text.equals(stored.get(field.getKey())) ? stored.get(field.getValue()) : null;
                document.setFieldValue(field.getValue(), kept != null ? kept : vectors(List.of(text)).get(0));
                continue;
            }
            List<?> texts = (List<?>) document.getSourceAndMetadata().get(field.getKey());
            if (texts == null || texts.isEmpty()) {
                continue;
            }
            if (texts.stream().anyMatch(text -> ((String) text).isBlank())) {
                throw new IllegalArgumentException("list type field [" + field.getKey() + "] has empty string");
            }
            document.setFieldValue(field.getValue(), vectors(texts).stream().map(v -> Map.of("knn", v)).toList());
        }
        return document;
    }

    /** The real processor asks with no routing too. */
    private Map<String, Object> stored(Map<String, Object> document) {
        if (document.get("_id") == null) {
            return Map.of();
        }
        var found = client.get(new GetRequest(document.get("_index").toString(), document.get("_id").toString())).actionGet();
        return found.isExists() ? found.getSourceAsMap() : Map.of();
    }

    private List<?> vectors(List<?> texts) throws IOException {
        URI address = URI.create(System.getProperty("stand_in.url") + "/_stand_in/passages/" + modelId);
        HttpURLConnection connection = (HttpURLConnection) address.toURL().openConnection();
        connection.setDoOutput(true);
        BytesReference.bytes(JsonXContent.contentBuilder().map(Map.of("texts", texts)))
            .writeTo(connection.getOutputStream());
        boolean failed = connection.getResponseCode() != 200;
        try (InputStream stream = failed ? connection.getErrorStream() : connection.getInputStream()) {
            String answer = new String(stream.readAllBytes(), StandardCharsets.UTF_8);
            if (failed) {
                throw new IllegalArgumentException(answer);
            }
            return (List<?>) XContentHelper.convertToMap(JsonXContent.jsonXContent, answer, false).get("vectors");
        }
    }
}
