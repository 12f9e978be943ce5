"""Sampled SAGE behind FastAPI."""

from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from peer.sage import load

app, sage = FastAPI(), load()


class Question(BaseModel):
    rows: list[int]


@app.post("/predict")
async def predict(question: Question) -> JSONResponse:
    """Async and with a ready response, to spare the thread pool and a second validation."""
    return JSONResponse(sage.scores("tuned", question.rows).tolist())
