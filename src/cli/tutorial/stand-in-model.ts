// Just enough of the Messages API to play fixed answers about the sample project.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import type Anthropic from '@anthropic-ai/sdk';
import { draftingPrompt } from '../../features/batch/drafting/prompts';
import { SAMPLE_JOB } from './sample-project';

const CHARS_PER_TOKEN = 4;
const BUILD_TIMEOUT_MS = 600_000;
const FINDING = /(\w+\.js):(\d+):1: [^[\n]*\[(no-var|prefer-const)\]/g;

type StandInAnswer = string | { readonly command: string; readonly timeout?: number };

/** The cheap model silences one finding instead of fixing it, and the fix of another waits for the slow build. */
function answerTo({ model, messages }: Anthropic.MessageCreateParams, purpose: unknown): StandInAnswer {
  if (purpose === 'lesson') return 'A comment that disables the rule fails the item. Change the declaration.';
  const blocks = messages.flatMap(({ content }): Anthropic.ContentBlockParam[] =>
    typeof content === 'string' ? [{ type: 'text', text: content }] : content,
  );
  const asked = blocks.map((block) => (block.type === 'text' ? block.text : '')).join('\n');
  if (asked.includes(draftingPrompt(''))) return `\`\`\`yaml\n${SAMPLE_JOB}\`\`\``;
  if (blocks.some(({ type }) => type === 'tool_result')) return 'I have changed the lines that the linter named.';

  const findings = [...asked.matchAll(FINDING)];
  const file = findings[0]?.[1];
  if (!file) return "I am a script that stands in for a model, and I can only fix the sample project's findings.";
  const edits = findings.map(([, , line, rule]) => {
    if (file === 'cart.js' && model.includes('haiku')) return `-e '${line}s|$| // eslint-disable-line|'`;
    return `-e '${line}s/${rule === 'no-var' ? '^var/let' : '^let/const'}/'`;
  });
  const command = `sed ${edits.join(' ')} ${file} > new && mv new ${file}`;
  return file === 'stock.js' ? { command: `${command} && sh slow-build.sh`, timeout: BUILD_TIMEOUT_MS } : { command };
}

async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
  if (request.url !== '/v1/messages') return void response.writeHead(404).end();
  const body = (await json(request)) as Anthropic.MessageCreateParams;
  const answer = answerTo(body, request.headers['x-longhaul-purpose']);
  const tokensIn = (value: unknown): number => Math.ceil(JSON.stringify(value).length / CHARS_PER_TOKEN);
  const usage = { input_tokens: tokensIn(body), output_tokens: tokensIn(answer) };
  const [content_block, delta, stop_reason] =
    typeof answer === 'string'
      ? [{ type: 'text', text: '' }, { type: 'text_delta', text: answer }, 'end_turn']
      : [
          { type: 'tool_use', id: `toolu_${randomUUID()}`, name: 'Bash', input: {} },
          { type: 'input_json_delta', partial_json: JSON.stringify(answer) },
          'tool_use',
        ];
  const message = {
    id: `msg_${randomUUID()}`,
    type: 'message',
    role: 'assistant',
    model: body.model,
    content: [],
    usage,
  };
  const events = [
    { type: 'message_start', message },
    { type: 'content_block_start', index: 0, content_block },
    { type: 'content_block_delta', index: 0, delta },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason, stop_sequence: null }, usage },
    { type: 'message_stop' },
  ];
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(''));
}

/** Listens on a free port of the loopback address. */
export async function startStandInModel(): Promise<Server> {
  const server = createServer((request, response) => void serve(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}
