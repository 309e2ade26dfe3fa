# One OpenSearch node to try searchfit on. It has no security, so it listens on loopback only.
#   docker compose up --wait
#   searchfit deploy DIR --url http://localhost:9200 --index docs
services:
  opensearch:
    image: opensearchproject/opensearch:3.5.0
    environment:
      - discovery.type=single-node
      - DISABLE_SECURITY_PLUGIN=true
      - DISABLE_INSTALL_DEMO_CONFIG=true
      - OPENSEARCH_JAVA_OPTS=-Xms2g -Xmx2g -XX:MaxNewSize=512m -XX:-G1UseAdaptiveIHOP -DOPT_OUT_TRACKING=true
      - plugins.ml_commons.allow_registering_model_via_local_file=true
      - plugins.ml_commons.only_run_on_ml_node=false
    ports:
      - "127.0.0.1:9200:9200"
    volumes:
      - data:/usr/share/opensearch/data
    healthcheck:
      test: ["CMD", "curl", "--fail", "--silent", "http://localhost:9200/_cluster/health?wait_for_status=yellow"]
      interval: 5s
      retries: 36

volumes:
  data:
