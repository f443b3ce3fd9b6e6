#!/usr/bin/python3
"""Answers each request with a line that PostgreSQL puts together."""

import os
import socket
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg2


def greet() -> str:
    # The driver takes the host, database, user and password from the PG variables.
    with closing(psycopg2.connect()) as database, database.cursor() as cursor:
        cursor.execute(
            "SELECT %s || ' from ' || %s || ' and the database ' || current_database()",
            (os.environ["GREETING"], socket.gethostname()),
        )
        return str(cursor.fetchone()[0])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        text = "ok" if self.path == "/health" else greet()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())


ThreadingHTTPServer(("", int(os.environ["PORT"])), Handler).serve_forever()
