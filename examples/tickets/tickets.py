from openai import OpenAI

MODEL = "gpt-4o"
SYSTEM = "Name the team for this support ticket: billing, shipping or login."

client = OpenAI()


def route(message: str) -> str:
    reply = client.chat.completions.create(
        model=MODEL,
        messages=[{"role": "system", "content": SYSTEM}, {"role": "user", "content": message}],
    )
    return reply.choices[0].message.content.strip().lower()
