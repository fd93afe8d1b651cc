"""Run as the operator: `ADDRESS RATE SECONDS` opens that many connections a second, one request each, on schedule."""

import json
import select
import socket
import sys
import time
from collections import Counter

REQUEST = b"GET / HTTP/1.0\r\nHost: nobody.example.com\r\n\r\n"
PATIENCE_SECONDS = 10
# Past this the lab is not keeping up, and more would only use up the client's files.
MOST_AT_ONCE = 4000
# In batches, which cost this client and wireguard-go far fewer wake-ups.
BATCH_SECONDS = 0.01


def connect(address, rate, seconds):
    poller, started, outcomes = select.epoll(), time.monotonic(), Counter()
    opened, under_way = 0, {}

    def end(number, outcome):
        outcomes[outcome] += 1
        under_way.pop(number)[0].close()

    while opened < rate * seconds or under_way:
        now = time.monotonic()
        while opened < min(now - started, seconds) * rate:
            if len(under_way) >= MOST_AT_ONCE:
                outcomes["not opened"], opened = outcomes["not opened"] + 1, opened + 1
                continue
            connection = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
            connection.connect_ex((address, 80))
            poller.register(connection, select.EPOLLOUT)
            under_way[connection.fileno()], opened = (connection, now, bytearray()), opened + 1
        time.sleep(BATCH_SECONDS)
        for number, events in poller.poll(0, MOST_AT_ONCE):
            connection, _, answer = under_way[number]
            try:
                if events & select.EPOLLOUT:
                    connection.send(REQUEST)
                    poller.modify(number, select.EPOLLIN)
                elif piece := connection.recv(4096):
                    answer += piece
                else:
                    end(number, "answered" if answer.startswith(b"HTTP/") else "closed")
            except OSError as error:
                end(number, error.strerror)
        while under_way and now - under_way[oldest := next(iter(under_way))][1] > PATIENCE_SECONDS:
            end(oldest, "timed out")
    return outcomes


if __name__ == "__main__":
    print(json.dumps(connect(sys.argv[1], *map(int, sys.argv[2:]))))
