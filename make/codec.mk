.PHONY: protos

# Code from this protoc runs on every protobuf that Beam allows. It needs an older protobuf
# itself, hence a venv of its own.
PROTOC_VENV := .venv-protoc

$(PROTOC_VENV)/installed:
	$(PYTHON) -m venv $(PROTOC_VENV)
	$(PROTOC_VENV)/bin/python -m pip install --quiet grpcio-tools==1.62.3 'setuptools<80'
	touch $@

protos: $(PROTOC_VENV)/installed
	$(PROTOC_VENV)/bin/python -m grpc_tools.protoc --proto_path=beam_tfrecord/protos=protos \
		--python_out=. --pyi_out=. beam_tfrecord/protos/feature.proto beam_tfrecord/protos/example.proto
