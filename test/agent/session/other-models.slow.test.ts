// Whole sessions over Chat Completions, across both APIs, and with web search.
import { type Asked, bash, breakOff, call, rounds, stop, text, thinking } from '../../support/rig/script';
import { SCRIPTED_KEY } from '../../support/rig/scripted-model';
import { useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';
import { layersIn, playing, reading, sources } from '../context/long-session';
import { pdfOf, plainImage } from '../tools/documents';

const runtime = useRuntime();

const GPT = 'openai/gpt-5';
const PLAIN = { sandbox: false, settings: { checkpoints: false } };
const modelsIn = ({ requests }: { requests: Asked[] }) =>
  requests.map(({ purpose, body }) => `${purpose} ${body.model}`);
const openAi = () => ({ OPENAI_API_KEY: SCRIPTED_KEY, OPENAI_BASE_URL: `${runtime.rig.model.url}/v1` });

describe('with only an OpenAI key', () => {
  beforeAll(() => runtime.rig.replaceWorker({ ...openAi(), ANTHROPIC_API_KEY: undefined }));

  test('turns, side calls and subagents all go there, the cost is counted, and no command sees the key', async () => {
    const work = rounds(
      [bash('env | grep -c OPENAI_API_KEY; sh -c true')],
      [call('Agent', { description: 'Look', prompt: 'CHILD', model: 'haiku' })],
    );
    const script = (asked: Asked) =>
      asked.purpose === 'turn' && !asked.shown.includes('CHILD')
        ? work(asked)
        : [text({ classify: 'ALLOW. Fine.', judge: 'PASS' }[asked.purpose] ?? 'Looked.')];
    const scenario = { ...PLAIN, model: GPT, permissionMode: 'auto', allowedTools: [], judge: 'It is done.' } as const;
    const { result, model } = await runtime.run(script, scenario);

    expect(result).toMatchObject({ reason: 'completed', usage: model.billed });
    expect(new Set(modelsIn(model))).toEqual(new Set(['turn gpt-5', 'classify gpt-5', 'judge gpt-5']));
    expect([model.resultOf(0).text, model.resultOf(1).text]).toEqual(['0', expect.stringContaining('Looked.')]);
    const { cache_creation_input_tokens: written, cache_read_input_tokens: read, output_tokens: output } = model.billed;
    expect(result.costUsd).toBeCloseTo((written * 1.25 * 1.25 + read * 0.125 + output * 10) / 1e6, 9);
    expect(JSON.stringify(model.requests[0].chat.tools)).not.toMatch(/WebSearch|MemoryRead/);
  });

  test('a broken stream runs nothing, a dry account holds, and the command runs once', async () => {
    let hasCredit = false;
    const script = ({ round, nth }: Asked) => {
      if (round === 0) return [bash('echo ran >> ledger'), ...(nth === 1 ? [breakOff('close')] : [])];
      return hasCredit ? [text('Done.')] : { status: 429, message: 'Over quota.', code: 'insufficient_quota' };
    };
    const { repo, workflow, events, result } = await runtime.start(script, { ...PLAIN, model: GPT });
    await until('the hold', () => JSON.stringify(events).includes('no credit'));
    hasCredit = true;
    await workflow.signal('resume');

    expect([(await result()).reason, repo.lines('ledger')]).toEqual(['completed', ['ran']]);
  });

  test('a fallback model that cannot be reached is named at the start', async () => {
    const { events } = await runtime.run(rounds(), { ...PLAIN, model: GPT, fallbackModel: 'opus' });
    expect(JSON.stringify(events)).toContain('no key for claude-opus-5-6');
  });

  test('a window that is smaller than was thought is learned, and the session goes on', async () => {
    const scenario = { ...PLAIN, model: 'openai/local', files: sources(12), api: { window: 12_000 } };
    const { result, model, events } = await runtime.run(playing(12, reading), scenario);

    expect([result.reason, model.overflows > 0, layersIn(events).length > 0]).toEqual(['completed', true, true]);
  });
});

describe('with both keys', () => {
  beforeAll(() => runtime.rig.replaceWorker(openAi()));

  test('a transcript with thinking, an image and a PDF falls back to the other API, and is resumed on the first', async () => {
    const files = { 'a.png': await plainImage(9000, 90).png().toBuffer(), 'a.pdf': await pdfOf(2) };
    const reads = Object.keys(files).map((file_path) => call('Read', { file_path }));
    const script = ({ round, chat }: Asked) =>
      round === 0 ? [thinking('Look.'), ...reads] : chat ? rounds([], [bash('true')])({ round }) : [stop('refusal')];
    const first = await runtime.run(script, { ...PLAIN, files, fallbackModel: GPT });

    expect(first.result).toMatchObject({ reason: 'completed', transitions: { model_fallback: 1 } });
    expect(JSON.stringify(first.model.requests.at(-1).chat)).toMatch(/"image_url".*"file_data"/);

    const { result, model } = await runtime.run(rounds(), {
      ...PLAIN,
      repo: first.repo,
      resume: first.id,
      model: 'opus',
    });
    expect([result.reason, modelsIn(model)]).toEqual(['completed', ['turn claude-opus-5-6']]);
    expect(model.requests[0].shown).toMatch(/"type":"image".*"type":"document".*"command":"true"/);
  });

  test('an attached PDF that the API refuses is removed, and the session goes on', async () => {
    const script = ({ shown }: Asked) =>
      shown.includes('"document"') ? { status: 400, message: 'The PDF specified was not valid.' } : [text('Done.')];
    const { result, model } = await runtime.run(script, {
      ...PLAIN,
      prompt: 'Read @a.pdf',
      files: { 'a.pdf': await pdfOf(1) },
    });

    expect(result).toMatchObject({ reason: 'completed', transitions: { request_repaired: 1 } });
    expect(model.requests[1].shown).toContain('The PDF was removed');
  });

  const PAGE = { type: 'web_search_result', url: 'https://example.com/a', title: 'A page', encrypted_content: 'x' };
  const block = (fields: object) => ({ kind: 'block', block: fields });
  const cited = (words: string) =>
    block({ type: 'text', text: words, citations: [{ ...PAGE, type: 'web_search_result_location' }] });
  const search = (id: string, content: object) => [
    block({ type: 'server_tool_use', id, name: 'web_search', input: { query: 'q' } }),
    block({ type: 'web_search_tool_result', tool_use_id: id, content }),
  ];
  const FOUND = [
    text('Searching.'),
    ...search('s1', [PAGE]),
    ...search('s2', []),
    text('It is v'),
    cited('2.'),
    text(' '),
    cited('Or 3'),
    text('.'),
  ];
  const SEARCH = call('WebSearch', { query: 'version', allowed_domains: ['https://example.com'] });
  const searching =
    (reply: object, turns = rounds([SEARCH])) =>
    (asked: Asked) =>
      asked.purpose === 'search' ? reply : turns(asked);
  const ALLOWED = { ...PLAIN, allowedTools: ['WebSearch'] };

  test('a search is bought once, is counted, and gives its text unbroken with the sources', async () => {
    const turns = (asked: Asked) =>
      asked.round > 0 ? [text('Done.')] : [SEARCH, ...(asked.nth === 1 ? [breakOff('close')] : [])];
    const { result, model } = await runtime.run(searching(FOUND, turns), ALLOWED);

    expect(model.resultOf(0).text).toBe(
      'It is v2. Or 3.\n\nSources, the cited ones first:\n- A page <https://example.com/a>',
    );
    expect(model.requests.filter(({ purpose }) => purpose === 'search')).toMatchObject([
      { body: { model: 'claude-haiku-5-5', tools: [{ name: 'web_search', allowed_domains: ['example.com'] }] } },
    ]);
    expect(result.usage.server_tool_use).toEqual({ web_search_requests: 2 });
  });

  test('searches use up the budget', async () => {
    const api = { countInput: () => ({ input_tokens: 1, cache_creation_input_tokens: 0, cache_read_input_tokens: 0 }) };
    const { result } = await runtime.run(searching(FOUND), { ...ALLOWED, api, maxBudgetUsd: 0.015 });
    expect([result.reason, result.costUsd]).toEqual(['max_budget', expect.closeTo(0.021, 2)]);
  });

  test('without its rule no search is made, and one that fails costs no fee', async () => {
    const denied = await runtime.run(searching(FOUND), PLAIN);
    expect(denied.model.resultOf(0).text).toContain('Permission denied');
    expect(modelsIn(denied.model)).not.toContain('search claude-haiku-5-5');

    const failure = [
      ...search('s1', { type: 'web_search_tool_result_error', error_code: 'unavailable' }),
      text('I recall v1.'),
    ];
    const { result, model } = await runtime.run(searching(failure), ALLOWED);
    expect(model.resultOf(0)).toEqual({ text: 'The search failed: unavailable', isError: true });
    expect(result.usage.server_tool_use).toBeUndefined();
  });
});
