// Talks as a web page would, with Node's own WebSocket, and prints all that it hears.
const socket = new WebSocket(process.env.ADDRESS);
const send = (message) => socket.send(JSON.stringify(message));
let session_id;

socket.onopen = () => send({ type: "authenticate", token: process.env.KEY });
socket.onmessage = ({ data }) => {
  console.log(data);
  const message = JSON.parse(data);
  switch (message.type) {
    case "authenticated":
      return send({ type: "create_session", persona_id: "support", user_id: "somebody-else" });
    case "session_created":
      session_id = message.session_id;
      return send({ type: "message", session_id, persona_id: "support", content: "ask Where?" });
    case "human_escalation":
      return send({ type: "human_response", session_id, content: "<b>north</b>" });
    case "stream_end":
      return send({ type: "close_session", session_id });
    case "session_closed":
      return send({ type: "message", session_id, content: "hello?" });
    case "error":
      return socket.close();
  }
};
