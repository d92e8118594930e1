// A home and its workspace as one file. As folders they would hold a git repository, which git cannot store.
import { isUtf8 } from 'node:buffer';
import fs from 'node:fs';
import path from 'node:path';
import type { Rig } from '../../test/support/rig/rig';
import { RECORDED_COMMANDS } from './scenarios/lived-in';
import { NOWHERE, relocated } from './scrub';

/** The workspace's own repository, logs that are named by pid, and a cache that holds inodes and user ids. */
const LEFT_OUT = /^lived-in\/\.git\/|^\.longhaul\/(logs|workers)\/|\/last-index$/;

type HomeEntry =
  | { readonly file: string; readonly text: string }
  | { readonly file: string; readonly base64: string }
  | { readonly command: readonly string[]; readonly printed: string };

/** Each file, and what the release printed for each of the commands that read them. */
export async function homeAsText(rig: Rig): Promise<string> {
  const items = ['.longhaul', 'lived-in']
    .flatMap((top) =>
      fs.readdirSync(path.join(rig.dir, top), { recursive: true, encoding: 'utf8' }).map((name) => `${top}/${name}`),
    )
    .filter((file) => !LEFT_OUT.test(file) && fs.statSync(path.join(rig.dir, file)).isFile())
    .toSorted()
    .map((file): HomeEntry => {
      const bytes = fs.readFileSync(path.join(rig.dir, file));
      return isUtf8(bytes) ? { file, text: bytes.toString() } : { file, base64: bytes.toString('base64') };
    });
  for (const command of RECORDED_COMMANDS) {
    const { code, stdout, stderr } = await rig.longhaul(command).ended;
    if (code !== 0) throw new Error(`longhaul ${command.join(' ')} failed: ${stderr}`);
    items.push({ command, printed: stdout });
  }
  return `[\n${items.map((item) => JSON.stringify(item)).join(',\n')}\n]\n`;
}

/** Writes the home and the workspace under `dir`, and returns what the commands printed. */
export function restoreHome(text: string, dir: string): Extract<HomeEntry, { printed: string }>[] {
  const items = JSON.parse(relocated(text, NOWHERE, dir)) as HomeEntry[];
  for (const item of items.filter((one) => 'file' in one)) {
    const file = path.join(dir, item.file);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, 'text' in item ? item.text : Buffer.from(item.base64, 'base64'));
  }
  return items.filter((item) => 'command' in item);
}
