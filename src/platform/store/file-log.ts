export { FileLog } from './append-log';
