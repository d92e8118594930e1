export { type Payload, PayloadCodec } from './codecs';
