import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { Memory } from '../../../src/engines/memory/memory';
import { recall } from '../../../src/engines/memory/recall';
import { afterWrite, type MemoryWrite } from '../../../src/engines/memory/write';
import { call } from '../../support/rig/script';
import { scratch } from '../../support/scratch';

type More = Partial<MemoryWrite>;

export const remember = (file: string, content: string, more: More = {}) =>
  call('MemoryWrite', { file, content, ...more });

/** A project's memory, as the user reaches it with an editor and a session with its tools. */
export function memoryIn(home = scratch().dir, projectRoot = '/srv/shop') {
  const memory = new Memory(home, projectRoot);
  const pathOf = (file: string) =>
    path.join(memory.root, file.startsWith('user/') ? '' : `projects/${memory.project}`, file);
  return {
    home,
    memory,
    pathOf,
    edit: (file: string, content: string | Buffer) => {
      fs.mkdirSync(path.dirname(pathOf(file)), { recursive: true });
      fs.writeFileSync(pathOf(file), content);
    },
    raw: (file: string) => fs.readFileSync(pathOf(file), 'utf8'),
    /** The file without its metadata. */
    plain: (file: string) => fs.readFileSync(pathOf(file), 'utf8').replace(/^.*memory: \{.*\r?\n/gm, ''),
    write: (file: string, content: string, more: More = {}, key: string = randomUUID()) =>
      memory.change(file, key, (text) => afterWrite(text, { file, content, ...more }, 'a-session', Date.now())),
    read: (file: string) => memory.read(file, Date.now()),
    recall: () => recall(home, projectRoot),
  };
}
