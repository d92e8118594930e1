// What the scenarios' models say.
import { blocksOf } from '../../test/support/rig/api-rules';
import { type Asked, call, type Reply, type Script, type Step, text } from '../../test/support/rig/script';

export const DONE = [text('Done.')];
export const SUMMARY = [text('<summary>The gist.</summary>')];
export const NO_CREDIT = { status: 400, message: 'Your credit balance is too low.' };
export const REFUSED = { status: 400, message: 'This request is refused.' };

/** One reply for each request, and then "Done." Side calls get `others`, by their purpose. */
export function inOrder(replies: readonly (Reply | Script)[], others: Record<string, Script> = {}): Script {
  const left = [...replies];
  return (asked) => {
    const reply = others[asked.purpose] ?? left.shift() ?? DONE;
    return typeof reply === 'function' ? reply(asked) : reply;
  };
}

/** A script for each conversation, by the first line of its prompt. */
export function byPrompt(scripts: Record<string, Script>): Script {
  return (asked) => scripts[promptOf(asked)]?.(asked) ?? DONE;
}

function promptOf({ body }: Asked): string {
  const texts = body.messages.flatMap(blocksOf).flatMap((block) => (block.type === 'text' ? block.text : []));
  return texts.find((words) => !words.startsWith('<longhaul>'))?.split('\n')[0] ?? '';
}

export const noAnswer: Script = () => new Promise(() => undefined);

/** A reply that is held back until `open` is called. */
export function heldReply(reply: Reply = DONE): { script: Script; open: () => void } {
  let open = (): void => undefined;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { script: () => opened.then(() => reply), open };
}

/** A round whose bulk is the model's own text, which only a summary can free. */
export function longAnswer(turn: number, tokens = 3000): Step[] {
  return [text(`Finding ${turn}. ${'hmm '.repeat(tokens)}`), call('Read', { file_path: `absent-${turn}` })];
}

export const agent = (prompt: string, more: object = {}): Step =>
  call('Agent', { description: prompt, prompt, ...more });
export const inBackground = (name: string): Step => agent(name, { name, run_in_background: true });

/** Shell code that says that it has begun, and then waits for the scenario to write `go`. */
export const UNTIL_GO = 'touch begun; until [ -e go ]; do sleep 0.05; done';
