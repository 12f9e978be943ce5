"""The floor for a request over HTTP: a FastAPI route that does nothing."""

from fastapi import FastAPI

app = FastAPI()


@app.post("/v1/predict")
async def nothing() -> None:
    pass
