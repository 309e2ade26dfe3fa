package standin;

import java.util.List;
import java.util.Map;
import org.opensearch.action.search.SearchPhaseContext;
import org.opensearch.action.search.SearchPhaseName;
import org.opensearch.action.search.SearchPhaseResults;
import org.opensearch.action.search.SearchRequest;
import org.opensearch.common.settings.Setting;
import org.opensearch.common.settings.Setting.Property;
import org.opensearch.core.common.unit.ByteSizeUnit;
import org.opensearch.core.common.unit.ByteSizeValue;
import org.opensearch.plugins.IngestPlugin;
import org.opensearch.plugins.Plugin;
import org.opensearch.plugins.SearchPipelinePlugin;
import org.opensearch.search.SearchPhaseResult;
import org.opensearch.search.pipeline.AbstractProcessor;
import org.opensearch.search.pipeline.Processor.Factory;
import org.opensearch.search.pipeline.SearchPhaseResultsProcessor;
import org.opensearch.search.pipeline.SearchRequestProcessor;

/** Gives the real core the missing plugins' settings and processors, so that it runs the pipelines itself. */
public class StandInPlugin extends Plugin implements IngestPlugin, SearchPipelinePlugin {
    @Override
    public List<Setting<?>> getSettings() {
        String prefix = "plugins.ml_commons.";
        Property[] dynamic = {Property.NodeScope, Property.Dynamic};
        return List.of(
            Setting.boolSetting(prefix + "allow_registering_model_via_local_file", false, dynamic),
            Setting.boolSetting(prefix + "only_run_on_ml_node", true, dynamic),
            Setting.boolSetting(prefix + "connector.private_ip_enabled", false, dynamic),
            Setting.listSetting(prefix + "trusted_connector_endpoints_regex", List.of(), text -> text, dynamic),
            Setting.intSetting(prefix + "jvm_heap_memory_threshold", 85, dynamic),
            Setting.byteSizeSetting(
                prefix + "disk_free_space_threshold", new ByteSizeValue(5, ByteSizeUnit.GB), dynamic));
    }

    @Override
    public Map<String, org.opensearch.ingest.Processor.Factory> getProcessors(
            org.opensearch.ingest.Processor.Parameters node) {
        return Map.of(
            "text_chunking", (factories, tag, description, config) -> new Chunking(tag, config, node),
            "text_embedding", (factories, tag, description, config) -> new Embedding(tag, config, node.client));
    }

    @Override
    public Map<String, Factory<SearchRequestProcessor>> getRequestProcessors(Parameters node) {
        return Map.of("neural_query_enricher", (factories, tag, description, ignore, config, context) ->
            new Stored("neural_query_enricher", config, "default_model_id", "neural_field_default_id"),
            "ml_inference", (factories, tag, description, ignore, config, context) -> new Stored("ml_inference",
                config, "model_id", "function_name", "model_input", "input_map", "output_map", "full_response_path"));
    }

    @Override
    public Map<String, Factory<SearchPhaseResultsProcessor>> getSearchPhaseResultsProcessors(Parameters node) {
        return Map.of("normalization-processor", (factories, tag, description, ignore, config, context) ->
            new Stored("normalization-processor", config, "normalization", "combination"));
    }

    /** Does nothing but let the core store it, which refuses unknown keys. The Python front applies it. */
    static class Stored extends AbstractProcessor implements SearchRequestProcessor, SearchPhaseResultsProcessor {
        private final String type;

        Stored(String type, Map<String, Object> config, String... keys) {
            super(null, null, false);
            this.type = type;
            config.keySet().removeAll(List.of(keys));
        }

        public String getType() { return type; }

        public SearchRequest processRequest(SearchRequest request) { return request; }

        public <R extends SearchPhaseResult> void process(SearchPhaseResults<R> results, SearchPhaseContext context) {}

        public SearchPhaseName getBeforePhase() { return SearchPhaseName.QUERY; }

        public SearchPhaseName getAfterPhase() { return SearchPhaseName.FETCH; }
    }
}
