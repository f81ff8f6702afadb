# Copy to .github/workflows/, and set NOWORSE_SOURCE and the keys that your models need.
name: noworse

on:
  pull_request:
    paths: [migrations.yaml, "baml_src/**", "corpus/**", "prompts/**", "tools/**"]
  schedule:
    - cron: "17 6 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  # A repository variable: git+https://HOST/OWNER/noworse.git@COMMIT, or a path such as ./noworse
  NOWORSE_SOURCE: ${{ vars.NOWORSE_SOURCE }}

jobs:
  gate:
    # A fork's pull request gets no secrets, so it could call no model.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install "${NOWORSE_SOURCE:?Set the NOWORSE_SOURCE variable of this repository.}"

      # Without the earlier calls, a job could be run again until it passes by chance.
      - uses: actions/cache/restore@v4
        with:
          path: .noworse/store.sqlite*
          key: &store noworse-store-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: noworse-store-

      - name: Judge the candidates
        id: judge
        # A secret that you have not set is empty, and does no harm.
        env: &keys
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          GOOGLE_API_KEY: ${{ secrets.GOOGLE_API_KEY }}
          AZURE_API_KEY: ${{ secrets.AZURE_API_KEY }}
          AZURE_OPENAI_API_KEY: ${{ secrets.AZURE_OPENAI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          CEREBRAS_API_KEY: ${{ secrets.CEREBRAS_API_KEY }}
          DEEPINFRA_API_KEY: ${{ secrets.DEEPINFRA_API_KEY }}
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
          FIREWORKS_API_KEY: ${{ secrets.FIREWORKS_API_KEY }}
          GROQ_API_KEY: ${{ secrets.GROQ_API_KEY }}
          MISTRAL_API_KEY: ${{ secrets.MISTRAL_API_KEY }}
          TOGETHER_API_KEY: ${{ secrets.TOGETHER_API_KEY }}
          XAI_API_KEY: ${{ secrets.XAI_API_KEY }}
          AZURE_API_BASE: ${{ secrets.AZURE_API_BASE }}
        run: |
          status=0
          noworse migrate || status=$?
          if [[ $status == [0134] ]]; then  # a verdict, and not bad input or a crash
            noworse report --markdown reports/summary.md --junit reports/junit.xml \
              --html reports/report.html --json > noworse.json || true
            cat reports/summary.md >> "$GITHUB_STEP_SUMMARY"
          fi
          exit $status

      - uses: actions/cache/save@v4
        if: always()
        with:
          path: .noworse/store.sqlite*
          key: *store

      - name: Comment on the pull request
        if: ${{ !cancelled() && hashFiles('reports/summary.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --edit-last --create-if-none --body-file reports/summary.md

      # The page holds case text, and whoever can read the repository can download it.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: noworse
          path: |
            reports/
            noworse.json

  new-models:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 120
    concurrency: noworse-new-models
    permissions:
      contents: read
      issues: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # A fresh install brings litellm's newest price table, and with it the newest models.
      - run: pip install "${NOWORSE_SOURCE:?Set the NOWORSE_SOURCE variable of this repository.}"
      - uses: actions/cache/restore@v4
        with:
          path: seen-models.txt
          key: noworse-seen-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: noworse-seen-

      - name: List the models with a price
        id: list
        env: *keys
        shell: python
        run: |
          import os

          os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
          import litellm
          from noworse.core.providers import BY_NAME

          providers = [
              name
              for name in ("openai", "anthropic", "gemini")
              if any(os.environ.get(key) for key in BY_NAME[name].keys)
          ]
          with open("priced-models.txt", "w") as models:
              for name, row in litellm.model_cost.items():
                  provider = row.get("litellm_provider")
                  wanted = provider in providers and row.get("mode") in ("chat", "responses")
                  if wanted and row.get("output_cost_per_token") and not name.startswith("ft:"):
                      print(f"{provider}/{name.removeprefix(provider + '/')}", file=models)

      - name: Try each new one
        id: try
        env: *keys
        run: |
          # The first run only notes what exists. Later ones try three models at most.
          [[ -f seen-models.txt ]] || cp priced-models.txt seen-models.txt
          mapfile -t models < <(sort -u priced-models.txt | grep -vxFf seen-models.txt | head -n 3)
          for model in "${models[@]}"; do
            status=0
            noworse migrate --candidate "$model" || status=$?
            [[ $status == [0134] ]] || exit $status
            echo "$model" >> seen-models.txt
            report="reports/${model//[^a-zA-Z0-9.-]/_}"
            noworse report --markdown "$report.md" --html "$report.html" > /dev/null || true
            cat "$report.md" >> "$GITHUB_STEP_SUMMARY"
            if [[ $status == 0 ]]; then cat "$report.md" >> passed.md; fi
          done

      - name: Open an issue if one passed
        if: ${{ !cancelled() && hashFiles('passed.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh issue create --title "A new model passes the gate" --body "$(head -c 60000 passed.md)"

      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: seen-models.txt
          key: noworse-seen-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: noworse
          path: reports/
          if-no-files-found: ignore
