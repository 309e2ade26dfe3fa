package standin;

import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.opensearch.common.xcontent.XContentHelper;
import org.opensearch.common.xcontent.json.JsonXContent;
import org.opensearch.core.common.bytes.BytesReference;
import org.opensearch.ingest.AbstractProcessor;
import org.opensearch.ingest.ConfigurationUtils;
import org.opensearch.ingest.IngestDocument;

/** text_embedding for top-level lists of strings. Blank ones fail the document, as they do up to version 3.3. */
class Embedding extends AbstractProcessor {
    private final String modelId;
    private final Map<String, String> fields;

    Embedding(String tag, Map<String, Object> config) {
        super(tag, null);
        modelId = ConfigurationUtils.readStringProperty(getType(), tag, config, "model_id");
        fields = ConfigurationUtils.readMap(getType(), tag, config, "field_map");
    }

    public String getType() { return "text_embedding"; }

    public IngestDocument execute(IngestDocument document) throws IOException {
        Rebuilding.apply(document.getSourceAndMetadata());
        for (Map.Entry<String, String> field : fields.entrySet()) {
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
