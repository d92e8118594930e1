// Those who come to the ports of a test's own services.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import http from 'node:http';
import os from 'node:os';
import { scratch } from '../../support/scratch';

const NOBODY = 65_534;
const IPV6_LOOPBACK = '00000000000000000000000001000000';

export const hasIpv6 = Object.values(os.networkInterfaces()).some((all) =>
  all?.some(({ address }) => address === '::1'),
);

/** Only root can act as another user. */
export const describeAsRoot = process.getuid?.() === 0 && process.platform === 'linux' ? describe : describe.skip;
export const describeOnLinux = process.platform === 'linux' ? describe : describe.skip;

/** The program may be in the owner's home, which nobody else can enter. */
export function copyForAnotherUser(program: string) {
  const { dir, path } = scratch();
  fs.chmodSync(dir, 0o755);
  fs.copyFileSync(program, path('program'), fs.constants.COPYFILE_FICLONE);
  fs.chmodSync(path('program'), 0o755);
  return path('program');
}

export function asAnotherUser(program: string, ...args: string[]) {
  const options = { uid: NOBODY, gid: NOBODY, cwd: '/', env: { HOME: '/nonexistent' } };
  return new Promise<{ ok: boolean; output: string }>((resolve) => {
    execFile(program, args, options, (error, stdout, stderr) => resolve({ ok: !error, output: stdout + stderr }));
  });
}

export async function statusForAnotherUser(url: string, headers = {}) {
  const script = `fetch(process.argv[1], { redirect: 'manual', headers: ${JSON.stringify(headers)} }).then(({ status }) => console.log(status))`;
  return Number((await asAnotherUser(process.execPath, '-e', script, url)).output);
}

/** Unlike `fetch`, it sends any Host and Origin. The status is 0 if the other side hangs up. */
export function send(url: string, options: http.RequestOptions = {}, body?: string) {
  return new Promise<{ status: number; headers: http.IncomingHttpHeaders; text: string }>((resolve) => {
    const request = http.request(url, { agent: false, ...options }, (response) => {
      const answer = { status: response.statusCode!, headers: response.headers, text: '' };
      response.on('data', (chunk) => (answer.text += chunk)).on('close', () => resolve(answer));
    });
    request.on('error', () => resolve({ status: 0, headers: {}, text: '' })).end(body);
  });
}

export const linkIn = (output: string) => /http:\S+/.exec(output)![0];

export async function cookieFrom(link: string) {
  return (await send(link)).headers['set-cookie']![0].split(';')[0];
}

/** The addresses at which these processes listen, as far as this network namespace can reach them. */
export function listenersOf(...pids: number[]) {
  const held = pids.flatMap((pid) =>
    fs.readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
      try {
        return fs.readlinkSync(`/proc/${pid}/fd/${fd}`);
      } catch {
        return [];
      }
    }),
  );
  return ['tcp', 'tcp6']
    .flatMap((table) => fs.readFileSync(`/proc/net/${table}`, 'utf8').split('\n'))
    .map((row) => row.trim().split(/\s+/))
    .filter((cells) => cells[3] === '0A' && held.includes(`socket:[${cells[9]}]`))
    .map(([, end]) => end.split(':'))
    .map(
      ([ip, port]) =>
        `${ip === IPV6_LOOPBACK ? '[::1]' : Buffer.from(ip, 'hex').reverse().join('.')}:${parseInt(port, 16)}`,
    );
}
