import fs from 'node:fs';
import { identify } from '../../src/platform/processes/process-table';

/** The live process that a command in `folder` knows as `pid`. Inside the sandbox, ids are other than the host's. */
export async function processIn(folder: string, pid: number | string) {
  if (process.platform !== 'linux') return identify(Number(pid));
  const isIt = (hostPid: string) => {
    try {
      const ids = /^NSpid:(.*)$/m.exec(fs.readFileSync(`/proc/${hostPid}/status`, 'utf8'))![1].split('\t');
      return Number(ids.at(-1)) === Number(pid) && fs.readlinkSync(`/proc/${hostPid}/cwd`).startsWith(folder);
    } catch {
      return false;
    }
  };
  const found = fs.readdirSync('/proc').filter(Number).find(isIt);
  return found === undefined ? undefined : identify(Number(found));
}
