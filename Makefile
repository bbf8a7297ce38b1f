# Each target makes the virtual environment that it needs.
PYTHON ?= python3

.PHONY: demo test slow-tests acceptance lower-bounds lint bench

demo: .venv-demo/installed
	rm -rf demo
	.venv-demo/bin/swarm crawl --synthetic powerlaw,pages=3000,hosts=100,seed=1 --agents 3 --out demo
	.venv-demo/bin/swarm verify demo
	@ls demo/*/*.warc.gz

# Many tests wait for other processes, so two cores keep three workers busy.
test: .venv/installed
	.venv/bin/pytest -n 3 -m "not slow"

# The tests that take many seconds each, which would put `make test` over its five minutes.
slow-tests: .venv/installed
	.venv/bin/pytest -n 3 -m slow

# Needs Debian 12, and root for the first run. Try ACCEPTANCE="-k dokuwiki".
acceptance: .venv/installed
	acceptance/install
	.venv/bin/pytest acceptance -n 2 --dist loadfile --timeout 1200 --tb short $(ACCEPTANCE)

# Tests search and S3 with the oldest releases of their libraries that pyproject.toml allows.
lower-bounds: .venv/installed
	rm -rf .venv-lowest
	.venv/bin/pip install --quiet --no-deps --target .venv-lowest \
		$$(grep -oE '(obstore|tantivy)>=[0-9.]+' pyproject.toml | sed 's/>=/==/')
	PYTHONPATH=$(CURDIR)/.venv-lowest .venv/bin/pytest -n 2 \
		tests/archive/search tests/archive/storage tests/cli/test_upload.py

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Needs nginx, wget2, postgresql-doc-15 and python3.11-doc, and for the articles SWARM_CONFORMANCE.
# Try BENCH="--rounds 1", "--release FOLDER", "--sets python,made-up" or "--only swarm,scrapy".
bench: .venv/installed .venv-peers/installed
	.venv/bin/python benches/compare.py --peers .venv-peers $(BENCH)

.venv-peers/installed: benches/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable ".[dev]"
	touch $@
