import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { diffOf } from '../../platform/files/diff';
import { digest } from '../../platform/files/digest';
import { load } from '../../platform/files/regular-file';
import { TextFile } from '../../platform/files/text-file';
import { formatOf } from './formats';
import { assertName, isName, USER } from './names';
import { Revisions } from './revisions';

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
    const stored = await load(await this.pathOf(file));
    return formatOf(file).withoutExpired(textOf(decode(file, stored?.bytes)), now);
  }

  /** Changes a file once for `key`, in its own encoding and line ends. `revise` may be called more than once. */
  async change(file: string, key: string, revise: (text: string) => string | Promise<string>): Promise<boolean> {
    const folder = path.join(this.state, 'revisions', digest(this.placeOf(file)));
    return new Revisions(folder, await this.pathOf(file)).make(key, async (bytes) => {
      const current = decode(file, bytes);
      const text = await revise(textOf(current));
      return text === textOf(current) ? undefined : bytesOf(text, current);
    });
  }

  /** What `change` would do, as a diff. */
  async preview(file: string, revise: (text: string) => string): Promise<string> {
    const target = await this.pathOf(file);
    const before = (await load(target))?.bytes;
    const current = decode(file, before);
    return diffOf(target, before, bytesOf(revise(textOf(current)), current));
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
  const entries = stats?.isDirectory()
    ? await fs.readdir(folder, { withFileTypes: true }).catch(ignoring('EACCES'))
    : [];
  const found = (entries ?? [])
    .filter(({ name }) => !name.startsWith('.'))
    .map(async (entry) => {
      if (entry.isDirectory()) return filesUnder(path.join(folder, entry.name), `${prefix}${entry.name}/`);
      return entry.isFile() ? [`${prefix}${entry.name}`] : [];
    });
  return (await Promise.all(found)).flat();
}

function decode(file: string, bytes: Buffer | undefined): TextFile | undefined {
  const decoded = bytes && TextFile.from(file, bytes);
  if (bytes && !decoded) throw new Error(`${file} is not text. Ask the user to save it as UTF-8.`);
  return decoded;
}

function textOf(file: TextFile | undefined): string {
  return file?.shown.replace(/\r\n?/g, '\n') ?? '';
}

function bytesOf(text: string, like: TextFile | undefined): Buffer {
  return like?.rewrite(text) ?? Buffer.from(text);
}
