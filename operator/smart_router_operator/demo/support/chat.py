"""Serves the agent over HTTP. `plugins=[SmartRouterPlugin()]` is all that Smart Router adds.

There is no sign-in, and sessions live in this process: it is an example, not a front door.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI, HTTPException
from google.adk.agents import BaseAgent
from google.adk.apps import App
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import errors, types
from pydantic import BaseModel, Field

from smart_router import SmartRouterPlugin

from .agent import root_agent
from .ids import use_repeatable_ids


class Question(BaseModel):
    session: str = Field(min_length=1)
    message: str = Field(min_length=1)


class ChatReply(BaseModel):
    reply: str = ""
    tools: list[str] = []


def build_runner(agent: BaseAgent, router: SmartRouterPlugin) -> Runner:
    app = App(name="support", root_agent=agent, plugins=[router])
    return Runner(app=app, session_service=InMemorySessionService(), auto_create_session=True)


async def ask(runner: Runner, question: Question) -> ChatReply:
    use_repeatable_ids(question.session)  # for the demo: your own agent needs no such line
    answer = ChatReply()
    message = types.UserContent(question.message)
    async for event in runner.run_async(
        user_id="customer", session_id=question.session, new_message=message
    ):
        answer.tools += [call.name for call in event.get_function_calls() if call.name]
        if event.is_final_response() and event.content:
            answer.reply += "".join(part.text or "" for part in event.content.parts or [])
    return answer


def build_api() -> FastAPI:
    runner = build_runner(root_agent, SmartRouterPlugin())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with runner:  # closing it lets the plugin send what it has not yet recorded
            yield

    api = FastAPI(lifespan=lifespan)

    @api.post("/chat")
    async def chat(question: Question) -> ChatReply:
        try:
            return await ask(runner, question)
        except errors.APIError as error:
            raise HTTPException(502, f"The model refused: {error}") from error

    @api.get("/healthz")
    async def healthz() -> str:
        return "ok"

    return api


if __name__ == "__main__":
    uvicorn.run(build_api(), host="0.0.0.0", port=8080, access_log=False)
