# Python 3.11+ and make are enough. Where uv is missing, it is installed into .tools/.
UV := $(or $(shell command -v uv 2>/dev/null),.tools/bin/uv)

.PHONY: migrate test lint bench

migrate: $(UV)
	@$(UV) run --quiet --no-dev --extra local noworse migrate $(if $(SPEC),--spec "$(SPEC)") $(ARGS)

test: $(UV)
	$(UV) run pytest -q -n auto $(ARGS)

lint: $(UV)
	$(UV) run ruff check .
	$(UV) run ruff format --check .
	$(UV) run mypy --strict
	$(UV) run lint-imports

bench: $(UV)
	$(UV) run python -m benchmarks.peers $(ARGS)

# Debian's Python comes with pip or with venv, and not always with both.
.tools/bin/uv:
	python3 -m pip install --quiet --target .tools uv || \
		{ python3 -m venv .tools && .tools/bin/pip install --quiet uv; }
