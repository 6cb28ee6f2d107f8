"""What still passes through a tunnel that was open when its agent came to be ended."""

import asyncio
import socket

import pytest

from trysquare.network.relay import both_ways
from trysquare.network.valve import Valve


@pytest.mark.parametrize(("host", "heard"), [("model", b"first "), ("renewal", b"first second")])
def test_a_shut_valve_lets_answers_in_and_requests_out_only_to_a_spared_host(host, heard):
    async def talk():
        valve, (agent, inner), (provider, outer) = (
            Valve(["renewal"]),
            socket.socketpair(),
            socket.socketpair(),
        )
        client, server = [await asyncio.open_connection(sock=each) for each in (inner, outer)]
        with agent, provider, valve.tunnel(host, client[1]) as check:
            relay = asyncio.ensure_future(both_ways(client, server, check))
            agent.sendall(b"first ")
            await asyncio.sleep(0.05)
            valve.is_shut = True
            agent.sendall(b"second")
            provider.sendall(b"answer")
            await asyncio.sleep(0.05)
            relay.cancel()
            for _, writer in (client, server):
                writer.close()
            return provider.recv(100), agent.recv(100)

    assert asyncio.run(talk()) == (heard, b"answer")
