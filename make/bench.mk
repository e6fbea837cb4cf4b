# `make bench ARGS='--only clicks --repeats 1'`; ARGS=--help lists the choices.
BENCH := build/bench

.PHONY: bench bench-memory bench-plan bench-rough

# We are timed with our runtime dependencies alone: Beam imports every extra that it finds.
$(BENCH)/ours/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -c 'import tomllib; print(*tomllib.load(open("$<", "rb"))["project"]["dependencies"], sep="\n")' > $(@D)/requirements.txt
	$(@D)/bin/python -m pip install --quiet -r $(@D)/requirements.txt
	touch $@

$(BENCH)/peers/installed: benchmarks/requirements-peers.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet -r $<
	touch $@

bench: $(VENV)/installed $(BENCH)/ours/installed $(BENCH)/peers/installed
	$(BENCH)/ours/bin/python -m benchmarks.run $(ARGS)

bench-memory: $(VENV)/installed
	$(BIN)/python -m benchmarks.memory $(ARGS)

bench-plan: $(VENV)/installed
	$(BIN)/python -m benchmarks.plan_at_scale $(ARGS)

bench-rough: $(VENV)/installed
	$(BIN)/python -m benchmarks.rough_input $(ARGS)
