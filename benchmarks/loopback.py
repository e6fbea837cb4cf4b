"""Beam's local gRPC servers listen on every interface, unauthenticated. This keeps them at home."""

import grpc


def confine_grpc_servers():
    make_server = grpc.server

    def confined(*args, **kwargs):
        server = make_server(*args, **kwargs)
        add_port = server.add_insecure_port
        server.add_insecure_port = lambda address: add_port(address.replace("[::]", "localhost"))
        return server

    grpc.server = confined
