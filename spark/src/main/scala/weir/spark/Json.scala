package weir.spark

import com.fasterxml.jackson.databind.{JsonNode, ObjectMapper}
import com.fasterxml.jackson.module.scala.DefaultScalaModule
import org.apache.spark.sql.delta.actions.{Action, Metadata, Protocol}

/** The JSON that crosses to native code and back. */
private[spark] object Json {
  private val mapper = new ObjectMapper().registerModule(DefaultScalaModule)

  def bytes(value: Any): Array[Byte] = mapper.writeValueAsBytes(value)

  def parse(json: Array[Byte]): JsonNode = mapper.readTree(json)

  def parse(json: String): JsonNode = mapper.readTree(json)

  /** Returns an action's JSON, without the outer object that names its kind in the log. */
  def of(action: Action): JsonNode = parse(action.json).elements().next()

  def state(protocol: Protocol, metadata: Metadata): Map[String, JsonNode] =
    Map("protocol" -> of(protocol), "metadata" -> of(metadata))

  def elements(array: JsonNode): Seq[JsonNode] = (0 until array.size).map(array.get(_))

  def actions(array: JsonNode): Seq[Action] =
    elements(array).map(own => Action.fromJson(own.toString))

  def members(json: JsonNode): Map[String, JsonNode] = {
    val names = json.fieldNames()
    Seq.fill(json.size)(names.next()).map(name => name -> json.get(name)).toMap
  }
}
