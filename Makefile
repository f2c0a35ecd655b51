# Each target sets up what it needs, in an environment of its own inside this folder.
PYTHON ?= python3
INSTALL = -m pip install --quiet --disable-pip-version-check
NATIVE = pyproject.toml CMakeLists.txt $(shell find plugins -type f)

.PHONY: demo test lint gpu

demo: .venv/core
	.venv/bin/rsedge export --int8 --out demo/model.int8.onnx
	.venv/bin/python -m rsedge.synthetic demo/clip.mp4
	.venv/bin/rsedge run --model demo/model.int8.onnx --source demo/clip.mp4 --out demo/found.mp4 --out demo/found.jsonl

test: .venv/dev
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup $(ARGS)

lint: .venv/dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

# Everything that needs an NVIDIA GPU and nvcc: the check, the tests and the benchmarks. CLIP= names a video.
gpu:
	PYTHON=$(PYTHON) .ci/gpu

# The tests compile the CUDA side themselves, so these two installs leave it out.
.venv/core: $(NATIVE)
	$(PYTHON) -m venv .venv
	RSEDGE_CUDA=OFF .venv/bin/python $(INSTALL) --editable .
	touch $@

.venv/dev: $(NATIVE) .ci/constraints.txt
	$(PYTHON) -m venv .venv
	RSEDGE_CUDA=OFF .venv/bin/python $(INSTALL) --constraint .ci/constraints.txt --editable '.[train,geo,dev]'
	touch $@ .venv/core
