import { blocksOf } from '../../support/rig/api-rules';
import { type Asked, call, type Script, text } from '../../support/rig/script';
import type { ScriptedModel } from '../../support/rig/scripted-model';

/** The prompt that `useRuntime` gives the session that it starts. */
export const ROOT = 'Do the work.';

export const agent = (prompt: string, more: object = {}, id?: string) =>
  call('Agent', { description: prompt.slice(0, 20), prompt, ...more }, id);

export const inBackground = (name: string) => agent(name, { name, run_in_background: true });

export const write = (file_path: string, content = 'x\n') => call('Write', { file_path, content });

/** An answer that never comes. */
export const silence: Script = () => new Promise(() => undefined);

/** A conversation goes by the first line of its prompt. */
export function speakerOf({ body }: Asked): string {
  const prompt = blocksOf(body.messages[0]).find(
    (block) => block.type === 'text' && !block.text.startsWith('<longhaul>'),
  );
  return prompt.text.split('\n')[0];
}

/** A script for each conversation. One without a script says that it is done. */
export function cast(scripts: Record<string, Script>): Script {
  return (asked) => scripts[speakerOf(asked)]?.(asked) ?? [text(`${speakerOf(asked)} is done.`)];
}

export const requestsOf = (model: ScriptedModel, speaker: string) =>
  model.requests.filter((asked) => speakerOf(asked) === speaker);

export const resultsIn = ({ body }: Asked) =>
  body.messages
    .flatMap(blocksOf)
    .filter((block) => block.type === 'tool_result')
    .map((block) => ({ text: block.content as string, isError: block.is_error ?? false }));

/** The results of all a conversation's calls, as its last request has them. */
export const resultsOf = (model: ScriptedModel, speaker: string) => resultsIn(requestsOf(model, speaker).at(-1));

export const ok = (words: string) => ({ text: expect.stringContaining(words), isError: false });
export const failed = (words: string) => ({ text: expect.stringContaining(words), isError: true });
