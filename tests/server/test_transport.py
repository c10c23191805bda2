"""The front ends' HTTP client, against loopback servers that write exact bytes."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from smart_router.client.transport import Client, SidecarError, SidecarTimeoutError
from smart_router.protocol import SearchReply

GOOD = b'HTTP/1.1 200 OK\r\nContent-Length: 15\r\n\r\n{"tools":["a"]}'


@asynccontextmanager
async def answering(*pieces, then_close=False):
    """Yields a call to the server, and a task for each connection that it has taken."""
    connections = []

    async def serve(reader, writer):
        connections.append(asyncio.current_task())
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while await reader.readuntil(b"\r\n\r\n"):
                for piece in pieces:
                    writer.write(piece)
                    await asyncio.sleep(0.001)
                if then_close:
                    break
        writer.close()
        await writer.wait_closed()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        client = Client(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield lambda seconds=60: client.call("/", None, SearchReply, seconds), connections
        client.hang_up()
        await asyncio.gather(*connections)


async def test_an_answer_may_come_in_pieces_and_any_loop_reuses_the_connection():
    async with answering(GOOD[:9], GOOD[9:39], GOOD[39:45], GOOD[45:]) as (call, connections):
        assert (await call()).tools == ["a"]
        assert (await asyncio.to_thread(asyncio.run, call())).tools == ["a"]
        assert len(connections) == 1


async def test_a_connection_that_the_sidecar_has_closed_is_not_used():
    async with answering(GOOD, then_close=True) as (call, connections):
        await call()
        await connections[0]
        assert (await call()).tools == ["a"]


async def test_giving_up_closes_the_connection():
    async with answering() as (call, connections):
        with pytest.raises(SidecarTimeoutError):
            await call(0.2)
        await asyncio.wait_for(connections[0], 60)


@pytest.mark.parametrize("answer", [b"", GOOD[:-1], b"SSH-2.0\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n"])
async def test_anything_else_is_an_error_of_ours(answer):
    async with answering(answer, then_close=True) as (call, _):
        with pytest.raises(SidecarError):
            await call()
