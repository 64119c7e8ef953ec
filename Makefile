PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PROTO_BIN := $(VENV)-protos/bin
PROTOS := $(wildcard protos/swarmlens/v1/*.proto)
STUBS ?= clients

.PHONY: install demo mask-model test test-long check format protos wheel constraints

install: $(VENV)/.installed

demo: install
	$(BIN)/python examples/demo.py $(if $(FACES),--faces) $(if $(value DATA),-- "$$DEMO_DATA")
# Passed in the environment, so that no character of the path means anything to the shell.
demo: export DEMO_DATA := $(patsubst ~/%,$(HOME)/%,$(value DATA))

mask-model: install
	rm -rf build/masks && mkdir -p build/masks/bare/no_mask
	cp "$$SWARMLENS_DATA"/fairface/train/*.jpg "$$SWARMLENS_DATA"/london/*/*.jpg build/masks/bare/no_mask
	$(BIN)/swarmlens search "$$SWARMLENS_DATA/mask_scenes" --train build/masks/bare \
		--label with_mask=mask --label without_mask=no_mask \
		--label mask_weared_incorrect=incorrect_mask --test-share 0.2 --validation-share 0.25 \
		--preset masks --method distil --trials 2 --set teacher_images=8000 --set epochs=130 \
		--set width=168 --set depth=2 --set label_smoothing=0.05 \
		--name masks --home build/masks/home --out build/masks/masks.onnx
	cp build/masks/masks.onnx clients/swarmlens/models/masks.onnx

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-long: install
	$(BIN)/python -m pytest -m long

check: install $(VENV)-protos/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(PROTO_BIN)/buf lint protos
	rm -rf build/stubs && mkdir -p build/stubs
	$(MAKE) --no-print-directory protos STUBS=build/stubs
	diff -r -x __pycache__ -x __init__.py build/stubs/swarmlens/v1 clients/swarmlens/v1

format: install
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

protos: $(VENV)-protos/.installed
	$(PROTO_BIN)/python -m grpc_tools.protoc -Iprotos \
		--plugin=protoc-gen-mypy=$(PROTO_BIN)/protoc-gen-mypy \
		--plugin=protoc-gen-mypy_grpc=$(PROTO_BIN)/protoc-gen-mypy_grpc \
		--python_out=$(STUBS) --grpc_python_out=$(STUBS) \
		--mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet:$(STUBS) $(PROTOS)

wheel: $(BIN)/uv
	$(BIN)/uv build --quiet --wheel --python $(BIN)/python

constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --extra dev --universal --python-version 3.11 \
		--upgrade --no-header --no-annotate --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

# Without compiled bytecode, importing TensorFlow takes several times as long.
$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraints constraints.txt --editable '.[dev]'
	touch $@

# An older generator, in an environment of its own: the newest one's stubs refuse older runtimes.
$(VENV)-protos/.installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(VENV)-protos
	$(BIN)/uv pip install --quiet --python $(PROTO_BIN)/python \
		grpcio-tools==1.74.0 mypy-protobuf==5.1.0 buf-bin==1.75.0
	touch $@
