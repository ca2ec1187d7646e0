#include "support/mock_hub.h"

#include <QRegularExpression>
#include <QRegularExpressionMatch>
#include <QTcpServer>
#include <QTcpSocket>

#include <fmt/format.h>

#include <future>

namespace shardwright::test {
namespace {

using Answer = std::function<HttpReply(HttpRequest)>;

void serveOne(qintptr descriptor, const Answer& answer)
{
    QTcpSocket socket;
    socket.setSocketDescriptor(descriptor);
    std::string head;
    while (!contains(head, "\r\n\r\n") && socket.waitForReadyRead()) {
        head += socket.readAll().toStdString();
    }
    const std::vector<std::string_view> lines = splitLines(head);
    if (lines.empty()) {
        return;
    }
    HttpRequest request{
        .path = QByteArray::fromPercentEncoding(std::string(split(lines[0], ' ').at(1)).c_str()).toStdString()};
    for (const std::string_view line : std::span(lines).subspan(1)) {
        request.headers[asciiLower(line.substr(0, line.find(':')))] = trimmed(line.substr(line.find(':') + 1));
    }
    const HttpReply reply = answer(std::move(request));
    std::string text =
        fmt::format("HTTP/1.1 {} X\r\nConnection: close\r\nContent-Length: {}\r\n", reply.status, reply.body.size());
    for (const auto& [name, value] : reply.headers) {
        text += fmt::format("{}: {}\r\n", name, value);
    }
    socket.write(
        QByteArray::fromStdString(text + "\r\n" + reply.body.substr(0, reply.body.size() / (reply.isCut ? 2 : 1))));
    while (socket.bytesToWrite() > 0 && socket.waitForBytesWritten()) {
    }
}

class ThreadedServer : public QTcpServer {
public:
    explicit ThreadedServer(Answer answer) : m_answer(std::move(answer)) {}

private:
    void incomingConnection(qintptr descriptor) override
    {
        m_connections.push_back(std::async(std::launch::async, serveOne, descriptor, m_answer));
    }

    Answer m_answer;
    std::vector<std::future<void>> m_connections;
};

std::string commitName(std::size_t commit)
{
    return fmt::format("{:040}", commit);
}

void clearHubVariables()
{
    for (const char* name :
         {"HF_ENDPOINT", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HOME", "HF_HUB_OFFLINE",
          "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_DOWNLOAD_TIMEOUT", "http_proxy",
          "HTTP_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"}) {
        qunsetenv(name);
    }
}

} // namespace

class MockHub::Listener {
public:
    Listener(MockHub& hub, bool isStorage)
    {
        std::promise<int> port;
        std::future<int> known = port.get_future();
        m_running = std::async(std::launch::async, [this, &hub, isStorage, port = std::move(port)]() mutable {
            ThreadedServer server([&](HttpRequest request) {
                request.isStorage = isStorage;
                return hub.answer(request);
            });
            server.listen(QHostAddress::LocalHost);
            port.set_value(server.serverPort());
            while (!m_stops) {
                server.waitForNewConnection(10);
            }
        });
        m_url = fmt::format("http://127.0.0.1:{}", known.get());
    }
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener() { m_stops = true; }

    const std::string& url() const { return m_url; }

private:
    std::string m_url;
    std::atomic<bool> m_stops = false;
    std::future<void> m_running;
};

MockHub::MockHub(const Path& folder)
{
    clearHubVariables();
    push(folder);
    const std::scoped_lock lock(m_mutex); // The listeners answer on other threads, with each other's address.
    m_front = std::make_unique<Listener>(*this, false);
    m_storage = std::make_unique<Listener>(*this, true);
    qputenv("HF_ENDPOINT", (endpoint() + '/').c_str());
    qputenv("HF_HOME", m_home.root().string().c_str());
    qputenv("HF_TOKEN", token);
}

MockHub::~MockHub()
{
    m_front.reset();
    m_storage.reset();
    clearHubVariables();
}

void MockHub::push(const Path& folder)
{
    Contents files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
        if (entry.is_regular_file()) {
            files[entry.path().lexically_relative(folder).generic_string()] = readFile(entry.path());
        }
    }
    const std::scoped_lock lock(m_mutex);
    m_commits.push_back(std::move(files));
}

void MockHub::alter(std::function<void(const HttpRequest&, HttpReply&)> change)
{
    const std::scoped_lock lock(m_mutex);
    m_change = std::move(change);
}

std::string MockHub::endpoint() const
{
    return m_front->url();
}

std::vector<HttpRequest> MockHub::requests() const
{
    const std::scoped_lock lock(m_mutex);
    return m_requests;
}

HttpReply MockHub::answer(const HttpRequest& request)
{
    std::unique_lock lock(m_mutex);
    m_requests.push_back(request);
    HttpReply reply = usualReply(request);
    const auto change = m_change;
    lock.unlock();
    if (change) {
        change(request, reply);
    }
    m_bytesSent += reply.body.size();
    return reply;
}

/// Two files to a page.
HttpReply MockHub::listing(std::size_t commit, std::size_t page) const
{
    Names entries{R"({"type": "directory", "path": "any"})"};
    std::size_t index = 0;
    for (const auto& [name, bytes] : m_commits.at(commit)) {
        if (index++ / 2 == page) {
            entries.push_back(fmt::format(R"({{"type": "file", "path": "{}", "size": {}}})", name, bytes.size()));
        }
    }
    HttpReply reply{.body = '[' + join(entries, ",") + ']'};
    if (2 * (page + 1) < index) {
        reply.headers["Link"] = fmt::format(R"(<{}/api/models/owner/model/tree/{}?cursor={}>; rel="next")", endpoint(),
                                            commitName(commit), page + 1);
    }
    return reply;
}

HttpReply MockHub::usualReply(const HttpRequest& request) const
{
    QRegularExpressionMatch found;
    const auto matches = [&](const char* pattern, const std::string& text) {
        found = QRegularExpression(pattern).match(QString::fromStdString(text));
        return found.hasMatch();
    };
    const auto number = [&](int group) { return static_cast<std::size_t>(found.captured(group).toULongLong()); };
    if (request.isStorage && matches(R"(/(\d{40})/([^?]+))", request.path)) {
        const std::string& bytes = m_commits.at(number(1)).at(found.captured(2).toStdString());
        if (!request.headers.contains("range") || !matches(R"((\d+)-(\d+))", request.headers.at("range"))) {
            return {.body = bytes};
        }
        return {206,
                bytes.substr(number(1), number(2) + 1 - number(1)),
                {{"Content-Range", fmt::format("bytes {}-{}/{}", number(1), number(2), bytes.size())}}};
    }
    if (!request.headers.contains("authorization") ||
        request.headers.at("authorization") != std::string("Bearer ") + token) {
        return {401, R"({"error": "Invalid username or password."})"};
    }
    if (matches("/api/models/owner/model/revision/(.+)", request.path)) {
        return found.captured(1) == "main" || found.captured(1) == "refs/pr/1"
                   ? HttpReply{.body = fmt::format(R"({{"sha": "{}"}})", commitName(m_commits.size() - 1))}
                   : HttpReply{404, "", {{"X-Error-Code", "RevisionNotFound"}}};
    }
    if (matches(R"(/api/models/owner/model/tree/(\d{40})\?(?:cursor=(\d+))?)", request.path)) {
        return listing(number(1), number(2));
    }
    if (matches(R"(/owner/model/resolve(/\d{40}/.+))", request.path)) {
        return {302,
                "",
                {{"Location",
                  m_storage->url() + found.captured(1).toUtf8().toPercentEncoding("/").toStdString() + "?signed"}}};
    }
    return {404, "", {{"X-Error-Code", "RepoNotFound"}}};
}

} // namespace shardwright::test
