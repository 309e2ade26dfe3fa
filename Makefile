PYTHON ?= python3
# Linux's usual torch brings gigabytes of CUDA libraries. `make demo CPU_ONLY=` installs them even with no GPU.
CPU_ONLY ?= $(shell [ "$$(uname)" = Linux ] && [ -z "$$UV_TORCH_BACKEND" ] && ! nvidia-smi -L >/dev/null 2>&1 && echo yes)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

# Without cached bytecode, importing torch and transformers takes several times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test lint docs

demo: install
	$(BIN)/searchfit demo

install: .venv/installed

test: .venv/developing
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m searchfit.cli.reference

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
ifeq ($(CPU_ONLY),yes)
	@echo "Installing, with the CPU-only build of torch."
	@UV_HTTP_RETRIES=1 $(INSTALL) --torch-backend cpu -e '.[torchscript]' 2>/dev/null || \
		{ echo "That build cannot be had here, so the usual one is installed." && $(INSTALL) -e '.[torchscript]'; }
else
	$(INSTALL) -e '.[torchscript]'
endif
	touch $@

# opensearch-py-ml pins an older pandas, and the tests need only its own code.
.venv/developing: .venv/installed
	$(INSTALL) -e '.[dev]'
	$(INSTALL) --no-deps opensearch-py-ml==1.3.0
	touch $@
