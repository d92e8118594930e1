import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { diffOf } from '../../platform/files/diff';
import { digest } from '../../platform/files/digest';
import { loadFile } from '../../platform/files/regular-file';
import { TextFile } from '../../platform/files/text-file';
import { assertName, isName, USER } from './names';
import { reviseOnce } from './revisions';
import { formatOf } from './write';

const MAX_READABLE_NAME_CHARS = 40;

/** The files that one project's sessions can reach: its own, and the user's. */
export class Memory {
  /** The name of the project's folder. */
  readonly project: string;
  readonly root: string;
  /** Bookkeeping, which no name of a memory file reaches. */
  readonly state: string;

  constructor(home: string, projectRoot: string) {
    const readable = path.basename(projectRoot).replace(/[^\w-]+/g, '_') || 'root';
    this.project = `${readable.slice(0, MAX_READABLE_NAME_CHARS)}-${digest(projectRoot)}`;
    this.root = path.join(home, 'memory');
    this.state = path.join(this.root, '.state');
  }

  async list(): Promise<string[]> {
    const [own, shared] = await Promise.all([
      filesUnder(path.join(this.root, 'projects', this.project), ''),
      filesUnder(path.join(this.root, USER), USER),
    ]);
    return [...own.filter((file) => !file.startsWith(USER)).toSorted(), ...shared.toSorted()].filter(isName);
  }

  /** The file without its expired entries, or '' if there is none. */
  async read(file: string, now: number): Promise<string> {
    const stored = await loadFile(await this.pathOf(file));
    return formatOf(file).withoutExpired(decode(file, stored?.bytes).text, now);
  }

  /** Changes a file once for `key`, in its own encoding and line ends. `revise` may be called more than once. */
  async change(file: string, key: string, revise: (text: string) => string | Promise<string>): Promise<boolean> {
    const folder = path.join(this.state, 'revisions', digest(this.placeOf(file)));
    return reviseOnce(folder, await this.pathOf(file), key, async (bytes) => {
      const { text, encode } = decode(file, bytes);
      const revised = await revise(text);
      return revised === text ? undefined : encode(revised);
    });
  }

  /** What `change` would do, as a diff. */
  async preview(file: string, revise: (text: string) => string): Promise<string> {
    const target = await this.pathOf(file);
    const before = (await loadFile(target))?.bytes;
    const { text, encode } = decode(file, before);
    return diffOf(target, before, encode(revise(text)));
  }

  /** The root may be a link of the user's. Nothing beneath it may be. */
  private async pathOf(file: string): Promise<string> {
    assertName(file);
    let reached = this.root;
    for (const part of this.placeOf(file).split('/')) {
      reached = path.join(reached, part);
      if ((await fs.lstat(reached).catch(ignoring('ENOENT')))?.isSymbolicLink()) {
        throw new Error(`${reached} is a symbolic link, and memory follows none. Use another file.`);
      }
    }
    return reached;
  }

  private placeOf(file: string): string {
    return file.startsWith(USER) ? file : `projects/${this.project}/${file}`;
  }
}

async function filesUnder(folder: string, prefix: string): Promise<string[]> {
  const stats = await fs.lstat(path.resolve(folder)).catch(ignoring('ENOENT', 'ENOTDIR', 'EACCES'));
  if (!stats?.isDirectory()) return [];
  const entries = (await fs.readdir(folder, { withFileTypes: true }).catch(ignoring('EACCES'))) ?? [];
  const found = entries.map(async (entry) => {
    if (entry.name.startsWith('.')) return [];
    if (entry.isDirectory()) return filesUnder(path.join(folder, entry.name), `${prefix}${entry.name}/`);
    return entry.isFile() ? [`${prefix}${entry.name}`] : [];
  });
  return (await Promise.all(found)).flat();
}

/** A file's text with LF line ends, and the way back to bytes like its own. */
function decode(file: string, bytes: Buffer = Buffer.alloc(0)): { text: string; encode: (text: string) => Buffer } {
  const decoded = TextFile.from(file, bytes);
  if (!decoded) throw new Error(`${file} is not text. Ask the user to save it as UTF-8.`);
  return { text: decoded.shown.replace(/\r\n?/g, '\n'), encode: (text) => decoded.rewrite(text) };
}
