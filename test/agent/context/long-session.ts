import { blocksOf } from '../../support/rig/api-rules';
import { type Asked, call, type Reply, type Script, text } from '../../support/rig/script';

export const SUMMARY = [text('PREAMBLE <summary>The gist.</summary>')];

export const PIXEL = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==',
  'base64',
);

/** Counts the turns itself, since a summary may take away the results by which the rig counts them. */
export function playing(
  turns: number,
  answer: (turn: number, asked: Asked) => Reply | Promise<Reply>,
  summarise: (nth: number, asked: Asked) => Reply | Promise<Reply> = () => SUMMARY,
): Script {
  let [turn, summaries] = [0, 0];
  return async (asked) => {
    if (asked.purpose === 'summary') return summarise((summaries += 1), asked);
    const reply = turn < turns ? await answer(turn, asked) : [text('Done.')];
    if (!('status' in reply)) turn += 1;
    return reply;
  };
}

/** A round whose bulk is the model's own text, which only a summary can free. */
export const musing = (turn: number, tokens = 1500) => [
  text(`Finding ${turn}. ${'hmm '.repeat(tokens)}`),
  call('Read', { file_path: `absent-${turn}` }),
];

export const reading = (turn: number) => [call('Read', { file_path: `file-${turn}` })];

/** Files of about 1,500 tokens. */
export const sources = (count: number) =>
  Object.fromEntries(
    Array.from({ length: count }, (_, at) => [`file-${at}`, `SOURCE-${at}.\n${`${'x'.repeat(590)}\n`.repeat(10)}`]),
  );

export const requestsFor = (model, wanted: string) => model.requests.filter(({ purpose }) => purpose === wanted);

export const layersIn = (events) => events.filter(({ type }) => type === 'compacted').map(({ layer }) => layer);

export const imagesIn = ({ body }: Asked) =>
  body.messages
    .flatMap(blocksOf)
    .filter((block) => block.type === 'tool_result' && Array.isArray(block.content))
    .map(({ content }) => /(\w+)\.png/.exec(content[0].text)[1]);
