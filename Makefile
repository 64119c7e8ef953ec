PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(VENV)-uv/bin/uv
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

check: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/buf lint protos
	rm -rf build/stubs && mkdir -p build/stubs
	$(MAKE) --no-print-directory protos STUBS=build/stubs
	diff -r -x __pycache__ -x __init__.py build/stubs/swarmlens/v1 clients/swarmlens/v1

format: install
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

protos: install
	$(BIN)/python -m grpc_tools.protoc -Iprotos \
		--plugin=protoc-gen-mypy=$(BIN)/protoc-gen-mypy \
		--plugin=protoc-gen-mypy_grpc=$(BIN)/protoc-gen-mypy_grpc \
		--python_out=$(STUBS) --grpc_python_out=$(STUBS) \
		--mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet:$(STUBS) $(PROTOS)

wheel: $(UV)
	$(UV) build --quiet --wheel

# TensorFlow's wheels for different Pythons need different versions of h5py, so the pins are for one.
constraints: $(UV)
	$(UV) pip compile pyproject.toml --quiet --extra dev --universal --upgrade --no-header \
		--no-annotate --python-version "$$(cat .python-version)" --output-file constraints.txt

# Any Python can install uv, which then finds or fetches the one that .python-version names.
$(UV):
	$(PYTHON) -m venv $(VENV)-uv
	$(VENV)-uv/bin/python -m pip install --quiet uv

$(VENV)/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed $(VENV)

# Without compiled bytecode, importing TensorFlow takes several times as long.
$(VENV)/.installed: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraints constraints.txt --editable '.[dev]'
	touch $@
