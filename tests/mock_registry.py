#!/usr/bin/env python3
"""A Schema Registry for tests: in memory, on loopback, with no compatibility checks.

It prints its URL and serves until its standard input closes.
`PUT /mock/status/N` makes it answer every request with status N, until N is 0.
"""

import argparse
import json
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

Json = Any
Reply = tuple[int, Json]


def error(code: int, message: str) -> Reply:
    return int(str(code)[:3]), {"error_code": code, "message": message}


def schema_in(body: Json) -> Json:
    """As the real registry gives it back: without the fields that have their defaults."""
    schema = {name: body.get(name) for name in ("schema", "schemaType", "references")}
    return {name: value for name, value in schema.items() if value and value != "AVRO"}


class Registry:
    def __init__(self, authorization: str | None) -> None:
        self.authorization = authorization
        self.lock = threading.Lock()
        self.schemas: list[Json] = []
        self.subjects: dict[str, list[int]] = {}
        self.forced_status = 0

    def answer(
        self, method: str, path: list[str], body: Json, authorization: str | None
    ) -> Reply:
        match method, path:
            case "PUT", ["mock", "status", status]:
                self.forced_status = int(status)
                return 200, {}
            case _ if self.forced_status:
                return error(self.forced_status, "As the test asked")
            case _ if authorization != self.authorization:
                return error(401, f"Unauthorized: {authorization}")
            case "GET", ["schemas", "ids", number]:
                if 1 <= int(number) <= len(self.schemas):
                    return 200, self.schemas[int(number) - 1]
                return error(40403, "Schema not found")
            case "GET", ["subjects"]:
                return 200, list(self.subjects)
            case "POST", ["subjects", subject, "versions"]:
                return self.register(subject, schema_in(body))
            case _, ["subjects", subject, *_] if subject not in self.subjects:
                return error(40401, "Subject not found")
            case "GET", ["subjects", subject, "versions"]:
                return 200, list(range(1, len(self.subjects[subject]) + 1))
            case "GET", ["subjects", subject, "versions", "latest"]:
                return self.version(subject, len(self.subjects[subject]))
            case "GET", ["subjects", subject, "versions", number]:
                return self.version(subject, int(number))
            case "POST", ["subjects", subject]:
                known = [self.schemas[number - 1] for number in self.subjects[subject]]
                if schema_in(body) in known:
                    return self.version(subject, known.index(schema_in(body)) + 1)
                return error(40403, "Schema not found")
            case "DELETE", ["subjects", subject]:
                return 200, list(range(1, len(self.subjects.pop(subject)) + 1))
        return error(404, "HTTP 404 Not Found")

    def register(self, subject: str, schema: Json) -> Reply:
        if schema not in self.schemas:
            self.schemas.append(schema)
        number = self.schemas.index(schema) + 1
        if number not in self.subjects.setdefault(subject, []):
            self.subjects[subject].append(number)
        _, registered = self.version(subject, self.subjects[subject].index(number) + 1)
        return 200, registered

    def version(self, subject: str, version: int) -> Reply:
        if not 1 <= version <= len(self.subjects[subject]):
            return error(40402, "Version not found")
        number = self.subjects[subject][version - 1]
        return 200, {
            "subject": subject,
            "version": version,
            "id": number,
        } | self.schemas[number - 1]


def handler(registry: Registry) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def serve(self) -> None:
            body = json.loads(
                self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null"
            )
            path = [
                unquote(part) for part in urlsplit(self.path).path.strip("/").split("/")
            ]
            with registry.lock:
                status, reply = registry.answer(
                    self.command, path, body, self.headers["Authorization"]
                )
            text = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST = do_PUT = do_DELETE = serve

        def log_message(self, format: str, *args: Any) -> None:
            pass

    return Handler


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--authorization", help="the Authorization header that requests must have"
    )
    parser.add_argument(
        "--tls", metavar="PEM", help="serve HTTPS with this key and certificate"
    )
    args = parser.parse_args()
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), handler(Registry(args.authorization))
    )
    if args.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(args.tls)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(
        f"{'https' if args.tls else 'http'}://127.0.0.1:{server.server_port}",
        flush=True,
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()


if __name__ == "__main__":
    main()
