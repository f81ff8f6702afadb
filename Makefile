# Python 3.11+ and make are enough. Where uv is missing, it is installed into .tools/.
UV := $(or $(shell command -v uv 2>/dev/null),.tools/bin/uv)

.PHONY: migrate test lint bench node-packages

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

# For the tests' app on the Vercel AI SDK.
node-packages:
	mkdir -p .tools/vercel_app
	cp testkit/vercel_app/package.json .tools/vercel_app/
	npm install --prefix .tools/vercel_app --ignore-scripts --no-audit --no-fund --no-update-notifier

# Debian's Python comes with pip or with venv, and not always with both.
.tools/bin/uv:
	python3 -m pip install --quiet --target .tools uv || \
		{ python3 -m venv .tools && .tools/bin/pip install --quiet uv; }
