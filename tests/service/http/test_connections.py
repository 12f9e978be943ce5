"""Replies on a plain socket, since most are written past uvicorn's own checks."""

import json
import socket
from http.client import parse_headers

import httpx


def request(node, *headers):
    body = json.dumps({"nodes": [node]})
    head = "POST /v1/predict HTTP/1.1", "Host: x", f"Content-Length: {len(body)}", *headers
    return "\r\n".join([*head, "", body]).encode()


def test_pipelined_requests_are_answered_in_order_and_alike_to_the_last(service):
    asked = request("acct-0001"), request("nobody"), request("acct-0001", "Connection: close")
    with socket.create_connection(("127.0.0.1", httpx.URL(service.url).port), 60) as connection:
        connection.sendall(b"".join(asked))
        stream, replies = connection.makefile("rb"), []
        while status := stream.readline():
            headers = parse_headers(stream)
            body = json.loads(stream.read(int(headers["content-length"])))
            replies.append((status, headers.keys(), body.get("predictions")))
    first, missing, last = replies
    assert missing[0] == b"HTTP/1.1 404 Not Found\r\n"
    assert last == (first[0], [*first[1], "connection"], first[2])
    assert first[2][0]["id"] == "acct-0001"
