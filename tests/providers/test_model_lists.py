"""A provider's list offers only the models that can hold a conversation today."""

from penny.v1 import assistant_pb2 as pb
from tests.support.provider import json_reply


def listed(shared, preset, *models):
    shared.configure(preset=preset, api_key_command="echo k")
    shared.provider.script(json_reply({"data": [{"id": m} if isinstance(m, str) else m for m in models]}))
    return [model.name for model in shared.client.call(pb.ListModelsRequest(), pb.ListModelsResponse).models]


def test_embedding_speech_and_image_models_are_left_out(shared):
    others = ("text-embedding-3-small", "whisper-1", "gpt-4o-mini-tts", "gpt-image-1", "dall-e-3", "gpt-realtime")
    assert listed(shared, "openai", "gpt-6-luna", *others) == ["gpt-6-luna"]


def test_a_model_past_its_shutdown_date_is_left_out(shared):
    dates = {"gone": "2020-01-01", "going": "2999-01-01", "staying": None}
    models = [{"id": name, "shutdown_date": date} for name, date in dates.items()]
    assert listed(shared, "openai", *models) == ["going", "staying"]


def test_mistrals_capabilities_decide_and_a_null_name_does_no_harm(shared):
    chat = {"id": "mistral-small", "name": None, "capabilities": {"completion_chat": True}}
    assert listed(shared, "mistral", chat, {"id": "ocr", "capabilities": {"completion_chat": False}}) == [chat["id"]]


def test_openrouters_models_must_give_text(shared):
    models = [{"id": kind[0], "architecture": {"output_modalities": [kind]}} for kind in ("text", "video")]
    assert listed(shared, "openrouter", *models) == ["t"]


def test_the_owners_own_server_may_name_a_chat_model_anything(shared):
    assert listed(shared, "llamacpp", {"id": "image-critic", "capabilities": ["completion"]}) == ["image-critic"]
